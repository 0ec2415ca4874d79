"""Messages to samples: a parser for each format, and a compiled path for shapes that recur."""
