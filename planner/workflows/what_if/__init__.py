"""What a change would do before it is made: a queue configuration, a smaller node, a new pod."""
