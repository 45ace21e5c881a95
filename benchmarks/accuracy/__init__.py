"""How accurate bidcast is beside its peers. Each benchmark prints Markdown tables."""
