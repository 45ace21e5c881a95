"""What serving costs: bidcast beside other servers of the same models."""
