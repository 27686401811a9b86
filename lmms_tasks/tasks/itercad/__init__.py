"""IterCAD-Draw and IterCAD-Edit: write CadQuery over several turns, with feedback from a sandbox."""
