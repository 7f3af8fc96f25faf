"""The penalized-least-squares engine. It knows arrays only; docs/method.md explains the symbols."""
