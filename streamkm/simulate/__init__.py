"""A made-up fleet, for the demo and for trials."""
