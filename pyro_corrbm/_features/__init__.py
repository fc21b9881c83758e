"""From a text to φ(x): the encoder and the feature map."""
