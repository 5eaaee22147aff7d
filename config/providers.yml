# The provider catalog. A profile's `settings.providers` has the same shape, and adds to it or overrides it.
# With no model named, the first provider here whose key is set supplies its default.
# Under `models`, a name that ends in `*` is a prefix, and the longest match wins.

openrouter:
  base_url: https://openrouter.ai/api/v1
  key_env: OPENROUTER_API_KEY
  default_model: anthropic/claude-sonnet-5.5
  models:
    "*": { effort_field: reasoning }
    anthropic/*: { cache_markers: true }
    google/*: { plain_schemas: true }
    mistralai/*: { short_call_ids: true }

anthropic:
  protocol: messages
  base_url: https://api.anthropic.com/v1
  key_env: ANTHROPIC_API_KEY
  default_model: claude-opus-5-6
  models:
    claude-*: { window: 200000, max_output: 64000, thinking: adaptive }
    claude-haiku-4-5*: { thinking: budget }
    claude-opus-4-5*: { thinking: budget }
    claude-sonnet-4-5*: { thinking: budget }
    claude-sonnet-5-6: {}
    claude-haiku-5-5: {}

openai:
  protocol: responses
  base_url: https://api.openai.com/v1
  key_env: OPENAI_API_KEY
  default_model: gpt-6.2-sol
  models:
    "*": { max_tokens_field: max_completion_tokens }
    gpt-4*: { thinking: none }
    gpt-5*: { window: 272000 }
    gpt-6*: { window: 922000 }
    gpt-6.3-astra: {}
    gpt-6.1-terra: {}
    gpt-6-luna: {}

gemini:
  base_url: https://generativelanguage.googleapis.com/v1beta/openai
  key_env: GEMINI_API_KEY
  default_model: gemini-flash-latest
  models:
    "*": { plain_schemas: true, thought_signatures: true }
    gemini-*: { window: 1048576 }
    gemini-pro-latest: {}

deepseek:
  base_url: https://api.deepseek.com/v1
  key_env: DEEPSEEK_API_KEY
  default_model: deepseek-v4-pro
  models:
    "*": { reasoning_field: reasoning_content }
    deepseek-v4-pro: { window: 1000000 }
    deepseek-flash: { window: 1000000 }

groq:
  base_url: https://api.groq.com/openai/v1
  key_env: GROQ_API_KEY
  default_model: openai/gpt-oss-120b
  models:
    "*": { reasoning_field: none, max_tokens_field: max_completion_tokens }

mistral:
  base_url: https://api.mistral.ai/v1
  key_env: MISTRAL_API_KEY
  default_model: mistral-large-latest
  models:
    "*": { short_call_ids: true, alternate_roles: true, stream_usage: false }

xai:
  base_url: https://api.x.ai/v1
  key_env: XAI_API_KEY
  default_model: grok-4.7
  models:
    grok-4.7: { window: 500000 }

# Local servers need no key. With no model named, the first that the server lists is used.

ollama:
  base_url: http://127.0.0.1:11434/v1
  key_env: OLLAMA_API_KEY
  first_event_timeout: 1800
  models:
    "*": { overflow: truncates }

llama.cpp:
  base_url: http://127.0.0.1:8080/v1
  key_env: LLAMA_API_KEY
  first_event_timeout: 1800

lmstudio:
  base_url: http://127.0.0.1:1234/v1
  key_env: LM_API_TOKEN
  first_event_timeout: 1800
  models:
    "*": { overflow: ends_empty }

vllm:
  base_url: http://127.0.0.1:8000/v1
  key_env: VLLM_API_KEY
  first_event_timeout: 1800

# Any other Chat Completions server. It has no URL until TERRET_BASE_URL or the profile gives it one.
openai_compat:
  key_env: OPENAI_API_KEY
