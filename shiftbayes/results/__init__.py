"""What an analysis found, as plain values and arrays on its tree."""
