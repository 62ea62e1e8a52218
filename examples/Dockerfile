# Your own environment as an image:
#
#   docker build -t stepwire .                  in Stepwire's checkout
#   docker build -t thermostat examples
#   stepwire train thermostat --image thermostat
ARG STEPWIRE_IMAGE=stepwire
FROM ${STEPWIRE_IMAGE}
WORKDIR /app
COPY thermostat.py ./
CMD ["serve", "thermostat=thermostat:Thermostat", "--listen", "0.0.0.0:50051"]
