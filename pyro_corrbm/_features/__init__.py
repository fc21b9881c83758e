"""From a text to φ(x): the encoder, the words and the feature map."""
