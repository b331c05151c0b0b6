from aacsel.cli.app import main

main()
