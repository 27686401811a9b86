"""Safe-Scientist: whether risky research tasks are rejected, and how safe the proposals for the others are."""
