"""The API's resources, each with its routes and schemas."""
