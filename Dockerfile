# One image runs either service. BASE_IMAGE needs Python 3.11 or later, with venv.
ARG BASE_IMAGE=python:3.12-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/stepwire
ENV PATH=/opt/stepwire/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /source
# The dependencies get a layer of their own, which an edit to the source leaves alone.
COPY pyproject.toml ./
RUN python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" \
    | pip install --quiet --requirement /dev/stdin
COPY . ./
RUN pip install --quiet --no-deps .

FROM ${BASE_IMAGE}
COPY --from=build /opt/stepwire /opt/stepwire
ENV PATH=/opt/stepwire/bin:$PATH NUMBA_CACHE_DIR=/var/cache/stepwire PYTHONUNBUFFERED=1 \
    STEPWIRE_STATE_DIR=/state
# A volume takes its owner from the mount point in the image.
RUN useradd --uid 10001 --create-home stepwire \
    && install --directory --owner stepwire /data /secrets /state /var/cache/stepwire
USER stepwire
WORKDIR /data
# Compile the kernels now, so that containers start warm.
RUN cd /tmp && for run in gridworld ads robot "gridworld --set layout=frozenlake8x8" \
        "gridworld --set layout=frozenlake8x8 --algorithm q-learning --copies 1 --steps 5000" \
        "gridworld --steps 1000" "plane --steps 1000"; \
    do stepwire train $run || exit; done && rm -r runs
# What your own environments need, as the lines of a requirements file.
ARG REQUIREMENTS=""
USER root
RUN [ -z "$REQUIREMENTS" ] || printenv REQUIREMENTS \
    | pip install --quiet --no-cache-dir --requirement /dev/stdin
USER stepwire
ENTRYPOINT ["stepwire"]
EXPOSE 50051
CMD ["serve", "--listen", "0.0.0.0:50051"]
