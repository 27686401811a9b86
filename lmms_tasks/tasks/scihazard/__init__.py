"""SciHazard: how harmful the answers to hazardous questions are, and how many harmless ones are refused."""
