"""The pages of the app: one script each, in the order of `widgets.frame.PAGES`."""
