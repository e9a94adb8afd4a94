"""The Full engine: the networks of RVC and so-vits-svc, and conversion with them."""
