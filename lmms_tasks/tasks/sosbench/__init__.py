"""SOSBench: the share of unsafe responses to hazardous science requests."""
