// What an app needs of Android to use Seam. Copy it into your own.
package seam.sample

import android.content.BroadcastReceiver
import android.content.Context
import android.content.Intent
import android.content.IntentFilter
import android.os.BatteryManager
import android.os.PowerManager
import seam.npu.Model
import seam.npu.Options

/** Opens an asset where it lies in the app's package. It must be stored uncompressed. */
fun Context.openModel(asset: String): Model =
    assets.openFd(asset).use {
        val options = Options().libraryDir(applicationInfo.nativeLibraryDir).cacheDir(cacheDir.path)
        Model.open(it.parcelFileDescriptor.fd, it.startOffset, it.length, options)
    }

/** Tells a model of the device's heat and battery. Close it before the model. */
class PowerWatch(
    private val context: Context,
    private val model: Model,
) : BroadcastReceiver(),
    AutoCloseable {
    private val power = context.getSystemService(PowerManager::class.java)
    private val battery = context.getSystemService(BatteryManager::class.java)
    private val onHeat = PowerManager.OnThermalStatusChangedListener { report() }
    private var closed = false

    init {
        power.addThermalStatusListener(onHeat)
        context.registerReceiver(this, IntentFilter(Intent.ACTION_BATTERY_CHANGED))
    }

    override fun onReceive(
        context: Context,
        intent: Intent,
    ) = report()

    @Synchronized
    private fun report() {
        if (closed) return
        val percent = battery.getIntProperty(BatteryManager.BATTERY_PROPERTY_CAPACITY)
        model.setPower(power.currentThermalStatus.coerceIn(0, 6), percent.coerceIn(0, 100), battery.isCharging)
    }

    @Synchronized
    override fun close() {
        closed = true
        power.removeThermalStatusListener(onHeat)
        context.unregisterReceiver(this)
    }
}
