"""A cluster's levels, with their parts, links and routes."""
