# Serves your own module, and has the agent learn it. Add this file to the main one:
#
#   export STEPWIRE_CODE=~/maze STEPWIRE_SERVE='maze=my_module:Maze --set maze.size=9'
#   export STEPWIRE_REQUIREMENTS="$(cat ~/maze/requirements.txt)"
#   docker-compose -f docker-compose.yml -f docker-compose.own.yml up --build

services:
  environment:
    build:
      args:
        REQUIREMENTS: ${STEPWIRE_REQUIREMENTS:-}
    volumes: ["${STEPWIRE_CODE:?set it to the folder that holds your module}:/code:ro"]
    working_dir: /code
    command: >-
      serve --listen 0.0.0.0:50051 --metrics 0.0.0.0:9100
      ${STEPWIRE_SERVE:?set it to NAME=module:factory}
