"""The demo and its tour, and the sample data of Swagger UI."""
