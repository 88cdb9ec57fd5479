import type { PowerSecrets } from '../../config/power.ts';

/** What one kind of controller can be told. `makePower` checks that it does as it is told. */
export interface Driver {
  /** As `Power.blind`. */
  blind?: true;
  isOn(): Promise<boolean>;
  /** Sets where the next boot is from, and returns whether the controller then says so. */
  bootOnce?(from: 'network' | 'disk'): Promise<boolean>;
  on(): Promise<void>;
  shutdown(): Promise<void>;
  off(): Promise<void>;
}

export interface DriverContext extends PowerSecrets {
  name: string;
  mac: string;
  /** For each exchange with the controller. */
  timeout: number;
  /** The config's folder. */
  folder: string;
  /** Those of the system on it, if it has one. */
  addresses(): string[];
}
