"""What the user gave, checked: texts, labels, and what is known of the classes."""
