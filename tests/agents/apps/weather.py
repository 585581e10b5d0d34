"""The tools, output type and prompts that the Python apps share."""

from pydantic import BaseModel

QUESTION = "How warm is it where Ada lives?"
REQUEST = "Give the forecast for Oslo."


class Forecast(BaseModel):
    city: str
    celsius: int


def find_city(person: str) -> str:
    """Finds the city where a person lives."""
    return {"Ada": "Oslo"}[person]


def read_temperature(city: str) -> str:
    """Reads a city's thermometer."""
    return {"Oslo": "4 degrees"}[city]
