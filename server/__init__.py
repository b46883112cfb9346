"""What people and programs talk to: the portal, the JSON API and the command line."""
