"""Who may do what: people, their roles, single sign-on and API keys."""
