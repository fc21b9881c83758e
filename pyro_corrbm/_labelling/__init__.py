"""A labelling project: its public class, the model that learns beside it, and its page."""
