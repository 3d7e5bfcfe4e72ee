<qgis version="3.34.0" styleCategories="Symbology|Labeling" labelsEnabled="0">
  <renderer-v2 type="RuleRenderer">
    <rules>
      <rule symbol="0" label="Defect" filter="presence = 'present'"/>
      <rule symbol="1" label="Repaired" filter="presence = 'repaired'" scalemaxdenom="2500"/>
    </rules>
    <symbols>
      <symbol name="0" type="marker"><layer class="SimpleMarker" pass="1"><prop k="name" v="star"/><prop k="size" v="3.6"/><prop k="color" v="#cc3311"/><prop k="outline_color" v="#ffffff"/><prop k="outline_width" v="0.2"/></layer></symbol>
      <symbol name="1" type="marker"><layer class="SimpleMarker" pass="0"><prop k="name" v="star"/><prop k="size" v="2.6"/><prop k="color" v="#ffffff"/><prop k="outline_color" v="#777777"/><prop k="outline_width" v="0.2"/></layer></symbol>
    </symbols>
  </renderer-v2>
</qgis>
