"""Other frameworks' real packages, hosted. `make test-frameworks` installs them and runs these tests."""

import os

# Before any framework is imported: each would otherwise call its maker.
os.environ.update(OPENAI_AGENTS_DISABLE_TRACING="1", LANGSMITH_TRACING="false", PYDANTIC_AI_NO_VERSION_CHECK="1")
