"""CSVQA: Chinese high-school science questions on images."""
