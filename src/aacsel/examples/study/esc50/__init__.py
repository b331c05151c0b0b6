"""The study on scenes of real recordings, whose captions are generated."""
