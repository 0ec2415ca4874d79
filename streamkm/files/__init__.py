"""Reading recorded metrics from files, and writing what a replay finds."""
