"""Caption files, data set readers, audio and generated soundscapes."""
