import json

from agents import Agent, Runner, function_tool
from weather import QUESTION, REQUEST, Forecast, find_city, read_temperature

assistant = Agent(name="assistant", tools=[function_tool(find_city), function_tool(read_temperature)])
forecaster = Agent(name="forecaster", output_type=Forecast)

answer = Runner.run_sync(assistant, QUESTION).final_output
forecast = Runner.run_sync(forecaster, REQUEST).final_output_as(Forecast)
print(json.dumps({"answer": answer, "forecast": forecast.model_dump()}))
