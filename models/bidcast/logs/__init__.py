"""Reading and checking logs, and simulating them."""
