"""Other frameworks' real packages, hosted. `make test-frameworks` installs them and runs these tests."""

import os

# Before any framework is imported: each would otherwise call its maker.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", PYDANTIC_AI_NO_VERSION_CHECK="1")
os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")
