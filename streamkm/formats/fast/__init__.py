"""The compiled path: it learns the shapes of messages from the general path, and reads their like."""
