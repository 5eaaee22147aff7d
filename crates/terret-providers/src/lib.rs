//! Model providers for Terret: Chat Completions, Anthropic Messages and OpenAI Responses.
