import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Reader } from '../../functions/shared/kubernetes/reader.ts';

/** A disk by its volume's `csi.volumeHandle`, or by the claim that is bound to it now. */
export type DiskName = string | { namespace: string; name: string };

/** The sandbox's disks: one folder for each handle. */
export interface Disks {
  /** Throws unless the claim is Bound. */
  handleOf(disk: DiskName): Promise<string>;
  exists(handle: string): boolean;
  /** Throws if the disk is gone. */
  write(disk: DiskName, file: string, text: string): Promise<void>;
  /** Undefined if the disk has no such file. Throws if the disk is gone. */
  read(disk: DiskName, file: string): Promise<string | undefined>;
  create(handle: string): void;
  destroy(handle: string): void;
}

export function openDisks(directory: string, cluster: Reader): Disks {
  // Anyone who can write a volume chooses its handle, which must not lead out of the directory.
  const folderOf = (handle: string): string =>
    join(directory, encodeURIComponent(handle).replaceAll('.', '%2E') || '%');
  const exists = (handle: string): boolean => existsSync(folderOf(handle));

  async function handleOf(disk: DiskName): Promise<string> {
    if (typeof disk === 'string') return disk;
    const claim = await cluster.get('PersistentVolumeClaim', disk.namespace, disk.name);
    const name = claim?.status?.phase === 'Bound' ? claim.spec?.volumeName : undefined;
    const volume = name ? await cluster.get('PersistentVolume', '', name) : undefined;
    const handle = volume?.spec?.csi?.volumeHandle;
    if (!handle) throw new Error(`The claim ${disk.namespace}/${disk.name} is bound to no disk`);
    return handle;
  }

  async function pathOf(disk: DiskName, file: string): Promise<string> {
    const handle = await handleOf(disk);
    if (!exists(handle)) throw new Error(`The disk ${handle} does not exist`);
    return join(folderOf(handle), file);
  }

  return {
    handleOf,
    exists,
    async write(disk, file, text) {
      writeFileSync(await pathOf(disk, file), text);
    },
    async read(disk, file) {
      const path = await pathOf(disk, file);
      return existsSync(path) ? readFileSync(path, 'utf8') : undefined;
    },
    create(handle) {
      mkdirSync(folderOf(handle), { recursive: true });
    },
    destroy(handle) {
      rmSync(folderOf(handle), { recursive: true, force: true });
    },
  };
}
