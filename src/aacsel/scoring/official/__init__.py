"""The tools that published scores come from: METEOR, SPICE and FENSE's error detector."""
