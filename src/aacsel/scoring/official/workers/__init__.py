"""The Java programs that drive METEOR and SPICE, and the script that compiles them."""
