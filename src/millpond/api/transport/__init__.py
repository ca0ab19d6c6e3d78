"""Takes requests over HTTP and WebSocket, and decides who may make them."""
