"""A model as one HTML page that needs no network. Users' text reaches it only through the templates' escaping."""
