"""The whole product, on a simulated hospital network."""
