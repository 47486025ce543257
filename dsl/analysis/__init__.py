"""Questions about statements, which change nothing: dependences, footprints, contractions, work and rules."""
