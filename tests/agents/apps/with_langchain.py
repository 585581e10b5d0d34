import json

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from weather import QUESTION, REQUEST, Forecast, find_city, read_temperature

model = ChatOpenAI(model="house-model")

state = create_agent(model, [find_city, read_temperature]).invoke({"messages": [{"role": "user", "content": QUESTION}]})
forecast = model.with_structured_output(Forecast).invoke(REQUEST)
assert isinstance(forecast, Forecast)
print(json.dumps({"answer": state["messages"][-1].text, "forecast": forecast.model_dump()}))
