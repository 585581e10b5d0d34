apiVersion: v2
name: tolmach
description: A team's shared proxy that lets any LLM SDK or coding agent reach any model
type: application
version: 0.2.0
appVersion: 0.2.0
# For the preStop hook that sleeps without a shell.
kubeVersion: ">=1.30.0-0"
