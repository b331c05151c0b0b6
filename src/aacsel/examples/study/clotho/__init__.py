"""The study on Clotho's real captions, where predicted keywords stand in for the audio."""
