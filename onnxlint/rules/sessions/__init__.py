"""What real sessions showed."""
