import { createHash, randomUUID } from 'node:crypto';

const indexType = 'application/vnd.oci.image.index.v1+json';
const manifestType = 'application/vnd.oci.image.manifest.v1+json';
const configType = 'application/vnd.oci.image.config.v1+json';

interface Content {
  body: string;
  descriptor: { mediaType: string; digest: string; size: number };
}

/** Pushes a new index for amd64 and arm64 as `app:1`, and returns its digest. It has no layers. */
export async function pushImage(registry: string, image: string): Promise<string> {
  const { repository, tag } = split(image.replace(`${registry}/`, ''));
  const base = `http://${registry}/v2/${repository}`;
  const build = randomUUID();

  const manifests = await Promise.all(
    ['amd64', 'arm64'].map(async (architecture) => {
      const platform = { os: 'linux', architecture };
      const rootfs = { type: 'layers', diff_ids: [] };
      const config = content(configType, { ...platform, rootfs, config: { Labels: { build } } });
      const manifest = content(manifestType, {
        schemaVersion: 2,
        mediaType: manifestType,
        config: config.descriptor,
        layers: [],
      });
      await upload('POST', `${base}/blobs/uploads/?digest=${config.descriptor.digest}`, config);
      await upload('PUT', `${base}/manifests/${manifest.descriptor.digest}`, manifest);
      return { ...manifest.descriptor, platform };
    }),
  );
  const index = content(indexType, { schemaVersion: 2, mediaType: indexType, manifests });
  await upload('PUT', `${base}/manifests/${tag}`, index);
  return index.descriptor.digest;
}

/**
 * What containerd would report as `imageID` after pulling the image now. Only the sandbox's own
 * registry is ever asked, so an unpinned image from elsewhere has none.
 */
export async function imageIdOf(registry: string, image: string): Promise<string> {
  const { repository, tag, digest } = split(image);
  if (digest !== undefined) return `${repository}@${digest}`;
  if (!repository.startsWith(`${registry}/`)) return '';

  const path = repository.slice(registry.length);
  const response = await fetch(`http://${registry}/v2${path}/manifests/${tag}`, {
    method: 'HEAD',
    headers: { accept: `${indexType}, ${manifestType}` },
  });
  const current = response.headers.get('docker-content-digest');
  return response.ok && current !== null ? `${repository}@${current}` : '';
}

/** Whether the image is from the sandbox's registry, which does not have its digest. */
export async function isLost(registry: string, image: string): Promise<boolean> {
  const { repository, digest } = split(image);
  if (digest === undefined || !repository.startsWith(`${registry}/`)) return false;
  const url = `http://${registry}/v2${repository.slice(registry.length)}/manifests/${digest}`;
  return (await fetch(url, { method: 'HEAD' })).status === 404;
}

function split(image: string): { repository: string; tag: string; digest?: string } {
  const [name = '', digest] = image.split('@');
  const colon = name.lastIndexOf(':');
  return colon > name.lastIndexOf('/')
    ? { repository: name.slice(0, colon), tag: name.slice(colon + 1), digest }
    : { repository: name, tag: 'latest', digest };
}

function content(mediaType: string, value: object): Content {
  const body = JSON.stringify(value);
  const digest = `sha256:${createHash('sha256').update(body).digest('hex')}`;
  return { body, descriptor: { mediaType, digest, size: Buffer.byteLength(body) } };
}

async function upload(method: string, url: string, { body, descriptor }: Content): Promise<void> {
  const headers = { 'content-type': descriptor.mediaType };
  const send = (): Promise<Response> => fetch(url, { method, headers, body });
  // The registry closes a connection that has been idle for five seconds, and a push can be repeated.
  const response = await send().catch(send);
  const answer = await response.text();
  if (!response.ok) throw new Error(`${method} ${url} answered ${response.status}: ${answer}`);
}
