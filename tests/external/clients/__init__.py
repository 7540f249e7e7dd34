"""What an application does with each SDK. Nothing here knows whether holdgate is in the way."""

from clients import agents_sdk, anthropic_python, langchain, openai_node, openai_python

SCENARIOS = [
    *openai_python.scenarios.all,
    *openai_node.scenarios.all,
    *anthropic_python.scenarios.all,
    *langchain.scenarios.all,
    *agents_sdk.scenarios.all,
]
