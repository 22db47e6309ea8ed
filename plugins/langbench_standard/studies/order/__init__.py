"""The study kind `order`: how the bias of each scheme falls with its step."""
