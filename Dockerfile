# Any image with Node.js 16, npm and a shell.
ARG BASE_IMAGE=node:16.20.2-bullseye-slim

# The result is plain JavaScript, so one native build serves every architecture.
FROM --platform=$BUILDPLATFORM $BASE_IMAGE AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY scripts/build.js scripts/
COPY src src
RUN node scripts/build.js \
  && npm prune --omit=dev --ignore-scripts --no-audit --no-fund \
  && find node_modules -type f \( -name '*.ts' -o -name '*.map' \) -delete \
  && mkdir /commands \
  && ln -s /app/dist/streamingjob.js /commands/streamingjob

FROM $BASE_IMAGE
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY --from=build /commands /usr/local/bin
COPY LICENSE /app/
ENV NODE_ENV=production
# Numeric, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["streamingjob"]
CMD ["--help"]
